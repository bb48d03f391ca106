# What the controller needs, for the namespace kube-system. The end-to-end tests run under it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: wasm-ccm, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wasm-ccm}
rules:
  - {apiGroups: [""], resources: [services, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [services/status, nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wasm-ccm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wasm-ccm}
subjects: [{kind: ServiceAccount, name: wasm-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: wasm-ccm, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # Add each Secret that a grant names.
  - {apiGroups: [""], resources: [secrets], resourceNames: [civo-api-access], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: wasm-ccm, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wasm-ccm}
subjects: [{kind: ServiceAccount, name: wasm-ccm, namespace: kube-system}]
