# shellcheck shell=bash disable=SC2154
# The kubelet and kube-proxy.

# Takes a file's name, and the user's fields.
write_kubeconfig() {
  cat >"/etc/kubernetes/$1" <<END
apiVersion: v1
kind: Config
current-context: cluster
clusters: [{name: cluster, cluster: {server: "$SERVER", certificate-authority: /etc/kubernetes/ca.crt}}]
contexts: [{name: cluster, context: {cluster: cluster, user: node}}]
users: [{name: node, user: {$2}}]
END
}

write_kubernetes_files() (
  umask 077
  mkdir -p /etc/kubernetes && echo "$CA" | base64 -d >/etc/kubernetes/ca.crt || exit
  write_kubeconfig bootstrap.conf "token: \"$TOKEN\""
  write_kubeconfig proxy.conf "client-certificate: $KUBELET_CERTIFICATE, client-key: $KUBELET_CERTIFICATE"
  cat >/etc/kubernetes/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
rotateCertificates: true
serverTLSBootstrap: true
cgroupDriver: cgroupfs
clusterDomain: cluster.local
clusterDNS: [$DNS]
kubeReserved: {memory: $RESERVE}
evictionHard: {memory.available: 16Mi, nodefs.available: 5%, nodefs.inodesFree: 5%, imagefs.available: 5%}
makeIPTablesUtilChains: false
END
)

# The label is a digest of the public half of this guest's host key, which its provider's receipt also names.
run_kubelet() {
  local digest
  digest=$(tail -c 32 /.hearth/settings/host-key | sha256sum)
  kubelet --config /etc/kubernetes/kubelet.yaml --hostname-override "$NODE" --node-ip "$address" \
    --bootstrap-kubeconfig /etc/kubernetes/bootstrap.conf --kubeconfig /etc/kubernetes/kubelet.conf \
    --node-labels "hearth.internal/host-key=${digest:0:32},hearth.internal/formats-disks=true"
}

run_kube_proxy() {
  kube-proxy --kubeconfig /etc/kubernetes/proxy.conf --hostname-override "$NODE" --bind-address "$address" \
    --proxy-mode nftables --cluster-cidr "$PODS" --nodeport-addresses primary
}
