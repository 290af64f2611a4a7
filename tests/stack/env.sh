# shellcheck shell=bash
# Where the local stack's programs live. Sourced by the scripts beside it.

stack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# PostgreSQL refuses to run as root, so root's cache must be one that `nobody` can enter.
if [[ $EUID -eq 0 ]]; then
    cache=${CULVERT_CACHE:-/var/cache/culvert}
else
    cache=${CULVERT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/culvert}
fi

find_programs() {
    local dir
    for dir in /usr/lib/postgresql/*; do
        if [[ -e /usr/share/postgresql/${dir##*/}/extension/postgis.control ]]; then
            PATH=$dir/bin:$PATH
        fi
    done
    # Each conda package has a prefix of its own, and shadows nothing but its own programs.
    for dir in "$cache"/conda/*/{bin,sbin}; do
        PATH=$PATH:$dir
    done
    # Debian's Mosquitto is older, and is there only for its WebSocket listener.
    PATH=$cache/bin:$cache/conda/mosquitto/sbin:$PATH:/usr/sbin
    export PATH
}
find_programs

export STACK_SCRIPTS=$stack
export STACK_KAFKA_CLASSPATH="$cache/java/kafka/*"
export STACK_PYTHON=$cache/python/bin/python
