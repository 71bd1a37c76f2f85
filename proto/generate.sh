#!/usr/bin/env bash
# Regenerates recordio/*_pb2.py and .pyi, or writes them under the folder given.
set -euo pipefail
cd "$(dirname "$0")/.."
compiler=$(mktemp -d)
trap 'rm -rf "$compiler"' EXIT
# The last compiler whose output also runs on protobuf 4. It has wheels up to Python 3.12.
"${PYTHON:-python3}" -m pip install -q --no-deps --target "$compiler" grpcio-tools==1.62.3
PYTHONPATH="$compiler" "${PYTHON:-python3}" -m grpc_tools.protoc -Irecordio=proto \
    --python_out="${1:-.}" --pyi_out="${1:-.}" proto/*.proto
