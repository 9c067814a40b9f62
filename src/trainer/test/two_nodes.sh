# usage: two_nodes.sh HIDDEN COMMAND...
# Starts a Ray cluster of two one-core nodes that cannot see the folder HIDDEN, and runs COMMAND.
# It is the first process of new network, mount and PID namespaces, so all of it ends with COMMAND.
set -eu
PATH=$PATH:/usr/sbin:/sbin
[ $$ = 1 ] && [ "$(ip -o link show up)" = "" ] || { echo "not in new namespaces" >&2; exit 1; }
hidden=$1
shift
ip link set lo up
mount -t tmpfs scratch /dev/shm # a short path, as Ray's sockets need
export HOME=/dev/shm TMPDIR=/dev/shm RAY_TMPDIR=/dev/shm RAY_USAGE_STATS_ENABLED=0
echo '{}' >"$HOME/ray_bootstrap_config.yaml" # without it a node asks clouds which one it is on
"$PYTHON" -m ray.scripts.scripts get-auth-token --generate >/dev/null # into that scratch HOME

node() {
  name=$1
  shift
  NODE=$name unshare --mount sh -c 'mount -t tmpfs hidden "$0" && exec "$@"' "$hidden" \
    "$PYTHON" -m ray.scripts.scripts start --num-cpus 1 --num-gpus 0 \
    --object-store-memory 100000000 --disable-usage-stats "$@" >&2
}
node head --head --port 6379 --include-dashboard false --min-worker-port 20000 --max-worker-port 20999
node second --address 127.0.0.1:6379 --min-worker-port 21000 --max-worker-port 21999
"$@"
