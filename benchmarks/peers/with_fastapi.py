import uvicorn
from classifier import PORT, Classifier, from_file, from_samples
from fastapi import FastAPI, Request
from pydantic import BaseModel

app, classify = FastAPI(), Classifier()


class Signal(BaseModel):
    signal: list[float]


# On one core, working on the event loop beats FastAPI's thread pool.
@app.post("/file")
async def file(request: Request) -> dict[str, int | float]:
    return classify([from_file(await request.body())])[0]


@app.post("/signal")
async def signal(body: Signal) -> dict[str, int | float]:
    return classify([from_samples(body.signal)])[0]


if __name__ == "__main__":
    uvicorn.run(app, port=PORT, access_log=False, log_level="warning")
