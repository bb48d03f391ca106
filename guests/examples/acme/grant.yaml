endpoints:
  api:
    url:
      secret: {namespace: kube-system, name: acme, key: url}
    auth:
      bearer:
        secret: {namespace: kube-system, name: acme, key: token}
    reads:
      - {method: GET, path: /v1/gateways/*}
    writes:
      - {method: PUT, path: /v1/gateways/*}
      - {method: DELETE, path: /v1/gateways/*}
    strip: [admin_password]
    rateLimit: {perSecond: 50, burst: 50}
