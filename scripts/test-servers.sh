#!/bin/sh
# Runs the tests against other builds of Redis, Valkey and MySQL, from conda-forge. They are kept in target/servers.
# It also runs the promise tests through a stand-in for each sharded service.
set -eu
cd "$(dirname "$0")/.."

servers=${*:-redis-6.2 redis-7.0 redis-8 valkey mysql-8 enterprise tair tencent serverless}
home=$PWD/target/servers

install() {
    [ ! -x "$prefix/bin/$program" ] || return 0
    if ! command -v micromamba >/dev/null 2>&1; then
        echo "make test-servers needs micromamba: see https://mamba.readthedocs.io" >&2
        exit 1
    fi
    echo "Installing with micromamba, into target/servers/$server: $package"
    micromamba create --quiet --yes --root-prefix "$home/mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$package"
}

failed=
for server in $servers; do
    case $server in
    enterprise | tair | tencent | serverless)
        KEEPWARM_TEST_SERVICE=$server cargo test --test suite -- promises:: || failed="$failed $server"
        continue
        ;;
    redis-*) package=redis-server=${server#redis-} program=redis-server ;;
    valkey) package=valkey-server program=valkey-server ;;
    mysql-*) package=mysql-server=${server#mysql-} program=mysqld ;;
    *)
        echo "unknown server $server: use redis-VERSION, valkey, mysql-VERSION, enterprise, tair, tencent or serverless" >&2
        exit 2
        ;;
    esac
    prefix=$home/$server
    install
    "$prefix/bin/$program" --version
    case $server in
    mysql-*) KEEPWARM_TEST_MYSQL=$prefix/bin/$program cargo test --test suite -- origin:: shapes:: changes:: --skip production:: ;;
    *) KEEPWARM_TEST_REDIS=$prefix/bin/$program cargo test --test suite -- store:: promises:: production:: ;;
    esac || failed="$failed $server"
done

if [ -n "$failed" ]; then
    echo "Failed on:$failed" >&2
    exit 1
fi
echo "Passed on: $servers"
