#!/bin/sh
# Runs one of these apps with the libraries that scripts/setup.sh installs.
#   run.sh APP [ARGUMENT...]    run.sh has redis-py|jackson|jdk|laravel    run.sh install django|node    run.sh lint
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

php_with_laravel="php -d include_path=/usr/share/php:$own/php"
has_laravel() {
    $php_with_laravel -r 'require "Illuminate/Cache/autoload.php"; new Illuminate\Redis\RedisManager(null, "", []);'
}

missing() {
    echo "$1 is not installed; make test installs it" >&2
    exit 1
}

case "$1 ${2:-}" in
"has redis-py") find_python ;;
"has jackson") find_jars ;;
"has jdk") javac -version ;;
"has laravel") has_laravel ;;
"install django")
    cmp -s requirements.txt $own/django/.installed && exit
    python3 -m venv --clear $own/django
    $own/django/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
    cp requirements.txt $own/django/.installed
    ;;
"install node")
    cmp -s package.json node_modules/.installed && exit
    npm install --silent --no-audit --no-fund --ignore-scripts --no-package-lock
    cp package.json node_modules/.installed
    ;;
"lint ")
    flake8 --max-line-length 120 --extend-exclude node_modules .
    phpcs --standard=PSR12 ./*.php
    npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings ./*.js
    find_jars || missing Jackson
    javac -Xlint:all,-path -Werror -cp "$jars" -d "$own/classes" ./*.java
    ;;
django_shop\ *) exec $own/django/bin/python -B -m "$@" ;;
*.js\ *) exec node "$@" ;;
*.php\ *)
    has_laravel >/dev/null 2>&1 || missing "Laravel's cache"
    export REDIS_URL="$3" PRICES_URL="$4" TTL="$5"
    exec $php_with_laravel -S "127.0.0.1:$2" "$1"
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
