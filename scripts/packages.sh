# shellcheck shell=bash
# Sourced by the other scripts.

# What it takes to compile the PHP extension.
# shellcheck disable=SC2034
php_build_packages=(cc:build-essential php:php-cli php-config:php-dev :libclang-dev)

# What the extension is tested with and compared with.
# shellcheck disable=SC2034
php_peer_packages=(:php-fpm :php-redis :php-symfony-lock :php-laravel-framework)

# need COMMAND:PACKAGE...
# Installs the Debian package of each command that is missing. Without apt, names them and fails.
# A package that has no command is written :PACKAGE, and is looked for only where there is apt.
need() {
    local pair missing=() as_root=()
    for pair in "$@"; do
        if [[ $pair != :* ]]; then
            command -v "${pair%%:*}" >/dev/null
        elif command -v apt-get >/dev/null; then
            [[ $(dpkg-query --show --showformat '${db:Status-Status}' "${pair#:}" 2>/dev/null) == installed ]]
        fi || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install these first (the names are Debian's): ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}
