- name: the summary
  settings: {rules: [{expression: "summary.ports.all(p, p.port == 443)", message: TLS only, remedy: use 443}]}
  civo: {denied: "TLS only. Remedy: use 443"}
  gce: {denied: "TLS only. Remedy: use 443"}
- name: the vendor's spec
  settings: {rules: [{expression: "module != 'gce' || spec.resources.exists(r, r.collection.endsWith('backendServices'))"}]}
  civo: {}
  gce: {denied: fails the rule}
- name: the namespace's labels
  settings: {rules: [{expression: "namespaceLabels['kubernetes.io/metadata.name'].matches('^def')"}]}
  civo: {}
  gce: {}
- name: macros and precedence
  settings: {rules: [{expression: "has(service.labels.a) ? false : summary.ports.map(p, p.port * 2 + 1).filter(n, n > 1) == [161]"}]}
  civo: {}
  gce: {}
- name: a rule that cannot be evaluated denies
  settings: {rules: [{expression: "service.labels.team == 'a'"}]}
  civo: {denied: could not be evaluated}
  gce: {denied: could not be evaluated}
