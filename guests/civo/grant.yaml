# Reads the variables of Civo's own controller, and failing those the Secret behind them.
settings:
  region:
    required: true
    env: CIVO_REGION
    secret: {namespace: kube-system, name: civo-api-access, key: region}
  cluster-id:
    required: true
    env: CIVO_CLUSTER_ID
    secret: {namespace: kube-system, name: civo-api-access, key: cluster-id}
endpoints:
  api:
    url:
      env: CIVO_API_URL
      secret: {namespace: kube-system, name: civo-api-access, key: api-url}
    auth:
      bearer:
        env: CIVO_API_KEY
        secret: {namespace: kube-system, name: civo-api-access, key: api-key}
    reads:
      - {method: GET, path: /v2/kubernetes/clusters/*}
      - {method: GET, path: /v2/kubernetes/clusters/*/instances}
      - {method: GET, path: /v2/loadbalancers}
      - {method: GET, path: /v2/loadbalancers/*}
      - {method: GET, path: /v2/ips}
      - {method: GET, path: /v2/ips/*}
      - {method: GET, path: /v2/firewalls}
    writes:
      - {method: POST, path: /v2/loadbalancers}
      - {method: PUT, path: /v2/loadbalancers/*}
      - {method: DELETE, path: /v2/loadbalancers/*}
      - {method: POST, path: /v2/ips/*/actions}
    strip: [kubeconfig, initial_password, rescue_password, civostatsd_token]
    # Civo documents no limit.
    rateLimit: {perSecond: 100, burst: 200}
kubernetes:
  # To tell which Service owns a load balancer whose name fits two.
  - {apiVersion: v1, kind: Service, resource: services, verbs: [get]}
