#!/bin/sh
# Lints or tests the Python or the Node example, and first installs its libraries if it must.
# The tests need the Redis and the service that `make test ONLY=examples` starts.
set -eu
cd "$(dirname "$0")/${2:?usage: $0 lint|test python|node}"

venv=../../target/examples/python
export PYTHONDONTWRITEBYTECODE=1

if [ "$2" = node ] && ! cmp -s package.json node_modules/.installed; then
    npm install --silent --no-audit --no-fund --ignore-scripts
    cp package.json node_modules/.installed
elif [ "$2" = python ] && ! cmp -s requirements.txt $venv/.installed; then
    python3 -m venv --clear $venv
    $venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
    cp requirements.txt $venv/.installed
fi

case "$1 $2" in
"lint python")
    flake8 --max-line-length 120 .
    $venv/bin/mypy --strict --cache-dir $venv/cache bloom.py keepwarm_reader.py
    ;;
"test python") $venv/bin/python -m unittest ;;
*) npm run --silent "$1" ;;
esac
