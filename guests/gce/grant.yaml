# Reads gce.conf, the variables and the flags of Google's own controller.
cloudConfig: ini
settings:
  project-id: {config: global.project-id}
  local-zone: {config: global.local-zone}
  network-project-id: {config: global.network-project-id}
  network-name: {config: global.network-name}
  subnetwork-name: {config: global.subnetwork-name}
  node-tags: {config: global.node-tags, type: list}
  node-instance-prefix: {config: global.node-instance-prefix}
  multizone: {config: global.multizone, type: boolean}
  regional: {config: global.regional, type: boolean}
  api-endpoint: {config: global.api-endpoint}
  stack-type: {config: global.stack-type}
  alpha-features: {config: global.alpha-features, type: list}
  secondary-range-name: {config: global.secondary-range-name}
  container-api-endpoint: {config: global.container-api-endpoint}
  cluster-name: {flag: cluster-name}
  route-cidrs: {flag: route-cidrs}
  serves-services: {flag: serves-services}
  enable-multi-project: {flag: enable-multi-project, type: boolean}
  enable-rbs-default-l4-netlb: {flag: enable-rbs-default-l4-netlb, type: boolean}
  enable-l4-lb-annotations: {flag: enable-l4-lb-annotations, type: boolean}
  enable-l4-deny-firewall: {flag: enable-l4-deny-firewall, type: boolean}
endpoints:
  metadata:
    url: &metadata {env: GCE_METADATA_HOST, value: 169.254.169.254, template: "http://{}/computeMetadata/v1"}
    direct: true
    headers: [Metadata-Flavor]
    # Not service-accounts/, which hands out tokens, nor attributes/, which may hold keys.
    reads:
      - {method: GET, path: /project/project-id}
      - {method: GET, path: /instance/zone}
      - {method: GET, path: /instance/network-interfaces/0/network}
  compute:
    url: {config: global.api-endpoint, value: "https://compute.googleapis.com/compute/v1/"}
    auth:
      googleOauth:
        metadataUrl: *metadata
        tokenUrl: {config: global.token-url}
        tokenBody: {config: global.token-body}
        keyFile: {env: GOOGLE_APPLICATION_CREDENTIALS}
    reads:
      - {method: GET, path: /projects/*}
      - {method: GET, path: /projects/*/zones}
      - {method: GET, path: /projects/*/regions/*/addresses|forwardingRules|targetPools|backendServices|subnetworks|operations}
      - {method: GET, path: /projects/*/regions/*/addresses|forwardingRules|targetPools|backendServices|subnetworks/*}
      - {method: GET, path: /projects/*/global/firewalls|httpHealthChecks|healthChecks|routes|operations}
      - {method: GET, path: /projects/*/global/firewalls|httpHealthChecks|healthChecks|networks/*}
      - {method: GET, path: /projects/*/zones/*/instances|instanceGroups}
      - {method: GET, path: /projects/*/zones/*/instances|instanceGroups/*}
      - {method: POST, path: /projects/*/zones/*/instanceGroups/*/listInstances}
      - {method: POST, path: /projects/*/global/operations/*/wait}
      - {method: POST, path: /projects/*/regions|zones/*/operations/*/wait}
    writes:
      - {method: POST, path: /projects/*/regions/*/addresses|forwardingRules|targetPools|backendServices}
      - {method: DELETE, path: /projects/*/regions/*/addresses|forwardingRules|targetPools|backendServices/*}
      - {method: PUT, path: /projects/*/regions/*/backendServices/*}
      - {method: POST, path: /projects/*/regions/*/targetPools/*/addInstance|removeInstance}
      - {method: POST, path: /projects/*/global/firewalls|httpHealthChecks|healthChecks|routes}
      - {method: DELETE, path: /projects/*/global/firewalls|httpHealthChecks|healthChecks|routes/*}
      - {method: PUT, path: /projects/*/global/httpHealthChecks|healthChecks/*}
      - {method: PATCH, path: /projects/*/global/firewalls/*}
      - {method: POST, path: /projects/*/zones/*/instanceGroups}
      - {method: DELETE, path: /projects/*/zones/*/instanceGroups/*}
      - {method: POST, path: /projects/*/zones/*/instanceGroups/*/addInstances|removeInstances}
    # Start-up scripts and kubelet keys.
    strip: [metadata, commonInstanceMetadata]
    # Google's default quota for each group of methods is 1,500 a minute.
    rateLimit: {perSecond: 25, burst: 1500}
kubernetes:
  - apiVersion: v1
    kind: ConfigMap
    resource: configmaps
    namespaces: [kube-system]
    names: [ingress-uid]
    verbs: [get, create]
classes:
  - networking.gke.io/l4-regional-external-legacy
  - networking.gke.io/l4-regional-internal-legacy
finalizers: [gke.networking.io/l4-netlb-v1, gke.networking.io/l4-ilb-v1]
nodeConditions: [NetworkUnavailable]
