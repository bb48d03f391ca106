- {name: 80 by default, civo: {}, gce: {}}
- {name: not 22, spec: {ports: [{port: 22}]}, civo: {denied: 22/TCP}, gce: {denied: 22/TCP}}
- {name: a range, settings: {ports: [8000-8099]}, spec: {ports: [{port: 8099}]}, civo: {}, gce: {}}
- name: another protocol
  settings: {ports: [80/UDP]}
  civo: {denied: 80/TCP}
  gce: {denied: 80/TCP}
- name: internal ones are spared where they exist
  settings: {ports: [443], publicOnly: true}
  annotations: {networking.gke.io/load-balancer-type: Internal}
  civo: {denied: 80/TCP}
  gce: {}
