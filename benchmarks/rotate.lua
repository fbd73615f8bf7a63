-- Sends the requests in a file in turn and checks every answer. Run with one thread for each connection,
-- so that a response always belongs to this thread's last request.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
  thread:set("position", #threads)
end

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  requests, expected, right, wrong, refused = {}, {}, 0, 0, 0
  for line in file:lines() do
    local size, answer = line:match("(%d+) (%S+)")
    table.insert(requests, file:read(tonumber(size)))
    table.insert(expected, answer)
  end
end

function request()
  position = position % #requests + 1
  return requests[position]
end

function response(status, _, body)
  local answer = body:match('"index": ?(%d+)') or body:match('"data": ?%[(%d+)%]')
  if status == 429 then
    refused = refused + 1
  elseif status == 200 and (expected[position] == "any" or answer == expected[position]) then
    right = right + 1
  else
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local totals = { right = 0, wrong = summary.errors.read + summary.errors.write + summary.errors.connect, refused = 0 }
  for _, thread in ipairs(threads) do
    for name, count in pairs(totals) do totals[name] = count + thread:get(name) end
  end
  print(totals.right, totals.wrong, totals.refused, summary.duration / 1e6, latency:percentile(50) / 1e3)
end
