#!/bin/sh
# Checks deploy/ and the workflows with the programs that read them. It needs no Docker engine and no cluster:
# the manifests go to a private kube-apiserver on loopback.
set -eu
cd "$(dirname "$0")/.."

tools=$PWD/target/tools/deploy
if [ ! -x "$tools/bin/kube-apiserver" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "make test-deploy gets its programs from conda-forge, and needs micromamba for that" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$tools" --channel conda-forge \
        kubernetes-server=1.34 kubernetes-client=1.34 etcd docker-compose actionlint
fi
PATH=$tools/bin:$PATH

work=$(mktemp -d)
servers=
# shellcheck disable=SC2086
trap '[ -z "$servers" ] || kill -KILL $servers; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

fail() {
    echo "error: $*" >&2
    exit 1
}

echo "Workflows"
actionlint .github/workflows/*.yml

echo "Compose files"
docker-compose -f deploy/compose/compose.yaml config >"$work/compose.yaml"
APP_IMAGE=app REDIS_URL=redis://redis docker-compose -f deploy/capture/compose.yaml config >>"$work/compose.yaml"
sed -n 's/^ *source: //p' "$work/compose.yaml" | while read -r mounted; do
    [ -e "$mounted" ] || fail "the compose file mounts $mounted, which is not there"
done

if [ "$(uname)" = Linux ]; then
    echo "systemd unit"
    # systemd-analyze wants the program to exist, and exits with 0 after most complaints.
    sed 's|/usr/local/bin/keepwarm|/bin/true|' deploy/systemd/keepwarm.service >"$work/keepwarm.service"
    systemd-analyze verify "$work/keepwarm.service" >"$work/complaints" 2>&1 || fail "$(cat "$work/complaints")"
    if grep keepwarm "$work/complaints"; then fail "systemd does not accept the unit as it is"; fi
    systemd-analyze security --offline=true --threshold=20 "$work/keepwarm.service" >"$work/exposure" ||
        fail "$(cat "$work/exposure")"
    tail -n 1 "$work/exposure"
fi

echo "Kubernetes manifests"
port=$((20000 + $$ % 5000 * 2))
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$work/tokens.csv"
openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
# etcd takes the name of a socket, in the current folder, in the form of a host and a port.
(cd "$work" && exec etcd --data-dir etcd --listen-peer-urls unix://peers:0 \
    --listen-client-urls "http://127.0.0.1:$port" --advertise-client-urls "http://127.0.0.1:$port") >"$work/etcd.log" 2>&1 &
servers=$!
kube-apiserver --etcd-servers "http://127.0.0.1:$port" --cert-dir "$work" --token-auth-file "$work/tokens.csv" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port $((port + 1)) --endpoint-reconciler-type none \
    --service-account-key-file "$work/accounts.key" --service-account-signing-key-file "$work/accounts.key" \
    --service-account-issuer keepwarm-test --service-cluster-ip-range 10.96.0.0/24 >"$work/apiserver.log" 2>&1 &
servers="$servers $!"

k() {
    kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --server "https://127.0.0.1:$((port + 1))" \
        --certificate-authority "$work/apiserver.crt" --token "$token" --namespace trial --warnings-as-errors "$@"
}
tries=0
until k get --raw /readyz >/dev/null 2>&1; do
    [ $((tries += 1)) -lt 120 ] || fail "kube-apiserver did not start: $(tail "$work/etcd.log" "$work/apiserver.log")"
    sleep 1
done

# The namespace warns of any pod that the strictest security standard would refuse, and a warning fails the test.
# The operator's own definition of a ServiceMonitor is not at hand, so this stand-in accepts any spec.
k apply -f - <<'YAML'
apiVersion: v1
kind: Namespace
metadata:
  name: trial
  labels: {pod-security.kubernetes.io/warn: restricted}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
YAML
k wait --for condition=established crd/servicemonitors.monitoring.coreos.com

k apply --validate=strict --dry-run=server -k deploy/kubernetes/base
k apply --validate=strict --dry-run=server -k deploy/kubernetes/service-monitor
pair=$(k apply --validate=strict --dry-run=server -k deploy/capture -o jsonpath='{..containers[*].name}')
[ "$pair" = "keepwarm app" ] || fail "the capture pod has the containers $pair"
k apply --validate=strict -k deploy/kubernetes/sharded

shards=$(k get deployments -o jsonpath='{range .items[*]}{.spec.selector.matchLabels.keepwarm-shard}={..env[?(@.name=="KEEPWARM_SHARD")].value},{..configMap.name} {end}')
[ "$shards" = "0=0/3,keepwarm 1=1/3,keepwarm 2=2/3,keepwarm " ] || fail "the shards are $shards"
budgets=$(k get poddisruptionbudgets -o jsonpath='{..matchLabels.keepwarm-shard}')
[ "$budgets" = "0 1 2" ] || fail "the disruption budgets are for the shards $budgets"
echo "All of deploy/ was accepted."
