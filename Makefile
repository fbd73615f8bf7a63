PYTHON ?= python3
# Set on the command line only, never by the environment of an outer make.
ARGS =
# The tests start many processes, each of which would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
.PHONY: serve test lint benchmark constraints

# Two environments, so that serving never waits for torch.
.venv-serve/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# uv installs these gigabytes in a fraction of pip's time. kserve, whose client the tests use, asks for an older Python,
# psutil, protobuf and pandas, and works with ours.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --no-deps --ignore-requires-python uv kserve
	$(@D)/bin/uv pip install --quiet --python $(@D) --constraint constraints.txt --editable '.[test]'
	touch $@

serve: .venv-serve/installed
	exec .venv-serve/bin/cnnserve serve $(ARGS)

# More processes than a small machine has cores, since many tests wait for a server.
test: .venv/installed
	.venv/bin/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

benchmark: .venv/installed
	.venv/bin/python -m benchmarks.compare --data $(or $(DATA),$(error give DATA=folder)) $(ARGS)

# Pins what .venv holds. torch pins its own CUDA libraries, which differ by platform.
constraints:
	.venv/bin/pip list --format freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton=|pip=|setuptools=)' > constraints.txt
