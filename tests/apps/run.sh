#!/bin/sh
# Runs one of these apps with the libraries that scripts/setup.sh installs.
#   run.sh APP [ARGUMENT...]    run.sh has redis-py|jackson|jdk    run.sh lint
set -eu
cd "$(dirname "$0")"

# Where scripts/setup.sh puts the libraries that the system has no package for.
own=../../target/test-apps
for dir in /opt/homebrew/opt/openjdk/bin /usr/local/opt/openjdk/bin; do
    PATH=$dir:$PATH
done

find_python() {
    for python in "$own/python/bin/python3" /usr/bin/python3 python3; do
        "$python" -c 'import redis' 2>/dev/null && return
    done
    return 1
}

find_jars() {
    for dir in /usr/share/java "$own/jars"; do
        jars=$dir/jackson-databind.jar:$dir/jackson-core.jar:$dir/jackson-annotations.jar
        [ -f "$dir/jackson-databind.jar" ] && return
    done
    return 1
}

missing() {
    echo "$1 is not installed; make test installs it" >&2
    exit 1
}

case "$1 ${2:-}" in
"has redis-py") find_python ;;
"has jackson") find_jars ;;
"has jdk") javac -version ;;
"lint ")
    flake8 --max-line-length 120 .
    find_jars || missing Jackson
    javac -Xlint:all,-path -Werror -cp "$jars" -d "$own/classes" ./*.java
    ;;
*.py\ *)
    find_python || missing redis-py
    exec "$python" "$@"
    ;;
*)
    find_jars || missing Jackson
    exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$jars" "$@"
    ;;
esac
