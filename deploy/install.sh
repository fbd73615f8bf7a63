#!/bin/sh
# The Dockerfile's build step: installs /source into a new environment, less what serving never loads.
set -eu
target=$1
python3 -m venv /opt/pip
python3 -m venv --without-pip "$target"
/opt/pip/bin/pip --python "$target/bin/python" install --quiet --no-cache-dir --no-compile -c /source/constraints.txt /source

cd "$target"/lib/python3*/site-packages
find numpy scipy -type d -name tests -prune -exec rm -r {} +
find . -type f \( -name '*.pyi' -o -name '*.a' -o -name '*.h' -o -name '*.cpp' -o -name '*.c' -o -name '*.pyx' \) -delete
# The C library is a second copy of what the Python module holds.
rm -r onnxruntime/capi/libonnxruntime.so* onnxruntime/quantization onnxruntime/tools onnxruntime/transformers cnnserve_training
# Only debugging symbols, and only from the few libraries that carry many: stripping can break patched ones.
strip --strip-debug uvloop/*.so csimdjson*.so _pyspng_c*.so yaml/*.so httptools/parser/*.so

# Bytecode for the modules that a server loads, since a read-only container cannot write it later.
"$target/bin/python" -c "import cnnserve.cli.main, cnnserve.process.serve, cnnserve.process.uvicorn_server
import cnnserve.http.app, pillow_heif, sleepecg, uvloop, uvicorn.lifespan.on, PIL.Image; PIL.Image.init()"
