# What `--webhook` needs besides rbac.yaml. The selector must match the controller's pods.
apiVersion: v1
kind: Service
metadata: {name: wasm-ccm-webhook, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: wasm-ccm}
  ports: [{name: https, port: 443, targetPort: 10260}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wasm-ccm-webhook}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [wasm-ccm]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wasm-ccm-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wasm-ccm-webhook}
subjects: [{kind: ServiceAccount, name: wasm-ccm, namespace: kube-system}]
---
# The controller fills it. It is made here, since RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata: {name: wasm-ccm-webhook, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: wasm-ccm-webhook, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [wasm-ccm-webhook], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: wasm-ccm-webhook, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wasm-ccm-webhook}
subjects: [{kind: ServiceAccount, name: wasm-ccm, namespace: kube-system}]
