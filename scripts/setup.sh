#!/bin/sh
# Installs what one make target needs and this machine lacks, with apt or Homebrew.
set -eu

case "${1:-}" in
demo | test-nacos) needs="cc redis" ;;
bench) needs="cc redis postgres npm venv" ;;
chaos) needs="cc redis postgres redis-py" ;;
test | test-servers) needs="cc redis postgres mariadb pgbouncer nutcracker openssl npm venv redis-py jdk jackson php php-redis laravel laravel-redis chromium prometheus" ;;
lint) needs="cc shellcheck npm venv flake8 phpcs jdk jackson" ;;
screenshot) needs="cc redis chromium" ;;
test-deploy) needs="openssl systemd" ;;
*)
    echo "usage: $0 demo|test|lint|bench|chaos|test-servers|test-nacos|test-deploy|screenshot" >&2
    exit 2
    ;;
esac
purpose=$1

# Servers are often installed outside a user's PATH.
for dir in /usr/sbin /usr/lib/postgresql/*/bin /opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin; do
    PATH=$PATH:$dir
done

has() {
    command -v "$1" >/dev/null 2>&1
}

is_present() {
    case $1 in
    redis) has redis-server || { [ "$purpose" = demo ] && has valkey-server; } ;;
    postgres) has initdb && has postgres ;;
    mariadb) has mariadbd && has mariadb-install-db ;;
    venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    chromium) has chromium || has google-chrome || [ -d "/Applications/Google Chrome.app" ] ;;
    systemd) has systemd-analyze || [ "$(uname)" != Linux ] ;;
    redis-py | jdk | jackson) tests/apps/run.sh has "$1" >/dev/null 2>&1 ;;
    laravel | laravel-redis) tests/apps/run.sh has laravel >/dev/null 2>&1 ;;
    php-redis) php --ri redis >/dev/null 2>&1 || [ -d target/test-apps/php/vendor/predis ] ;;
    *) has "$1" ;;
    esac
}

package_of() {
    case $manager:$1 in
    apt:cc) echo build-essential ;;
    apt:redis) echo redis-server ;;
    apt:mariadb) echo mariadb-server ;;
    apt:redis-py) echo python3-redis ;;
    apt:venv) echo python3-venv ;;
    apt:jdk) echo default-jdk-headless ;;
    apt:jackson) echo libjackson2-databind-java ;;
    apt:php) echo php-cli ;;
    apt:laravel) echo php-illuminate-cache ;;
    apt:laravel-redis) echo php-illuminate-redis ;;
    apt:phpcs) echo php-codesniffer ;;
    brew:laravel* | brew:php-redis) echo composer ;;
    brew:phpcs) echo php-code-sniffer ;;
    brew:npm) echo node ;;
    brew:redis-py | brew:venv) echo python ;;
    brew:chromium) echo google-chrome ;;
    brew:jdk) echo openjdk ;;
    brew:jackson) echo maven ;;
    brew:postgres) echo postgresql@17 ;;
    *:postgres) echo postgresql ;;
    *:cc) echo gcc ;;
    *) echo "$1" ;;
    esac
}

# Homebrew has no packages for the libraries of the apps that the tests run.
fetch_library() {
    case $1 in
    redis-py)
        echo "Installing redis-py with pip, into target/test-apps"
        python3 -m venv target/test-apps/python
        target/test-apps/python/bin/pip install --quiet redis
        ;;
    jackson)
        echo "Installing Jackson with Maven, into target/test-apps"
        for part in annotations core databind; do
            mvn --quiet dependency:copy -Dartifact="com.fasterxml.jackson.core:jackson-$part:2.14.1" \
                -Dmdep.stripVersion=true -DoutputDirectory="$PWD/target/test-apps/jars"
        done
        ;;
    laravel)
        echo "Installing Laravel's cache with Composer, into target/test-apps"
        mkdir -p target/test-apps/php/Illuminate/Cache
        composer --quiet --working-dir=target/test-apps/php require illuminate/cache:^8 illuminate/redis:^8 predis/predis:^1
        ln -sf ../../vendor/autoload.php target/test-apps/php/Illuminate/Cache
        ;;
    esac
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if [ "$purpose" != test-deploy ] && ! has cargo; then
    echo "make $purpose needs Rust: see https://rustup.rs" >&2
    exit 1
fi
if [ "$purpose" = lint ] && ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1; then
    echo "Installing with rustup, for make lint: rustfmt clippy"
    rustup component add rustfmt clippy
fi

if has apt-get && { [ "$(id -u)" = 0 ] || has sudo; }; then
    manager=apt
elif has brew; then
    manager=brew
else
    manager=none
fi

set --
for need in $needs; do
    is_present "$need" || set -- "$@" "$(package_of "$need")"
done
[ $# -gt 0 ] || exit 0

case $manager in
apt)
    echo "Installing with apt, for make $purpose: $*"
    echo "(apt may also start a server that it installs. keepwarm starts its own, so you can disable those.)"
    as_root apt-get update -qq || echo "apt-get update failed; trying with the package lists at hand" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
    ;;
brew)
    echo "Installing with Homebrew, for make $purpose: $*"
    brew install "$@"
    for need in $needs; do
        is_present "$need" || fetch_library "$need"
    done
    ;;
none)
    echo "make $purpose needs these packages; install them and run it again: $*" >&2
    exit 1
    ;;
esac
