# A cluster of three. docs/install.md says how to make the image and the secret.
apiVersion: v1
kind: Service
metadata:
  name: tenure
spec:
  selector: {app.kubernetes.io/name: tenure}
  ports:
    - {name: client, port: 7420}
---
apiVersion: v1
kind: Service
metadata:
  name: tenure-peers
spec:
  clusterIP: None
  # No node is ready until it has found the others.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tenure}
  ports:
    - {name: client, port: 7420}
    - {name: peer, port: 7421}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tenure}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tenure
spec:
  serviceName: tenure-peers
  replicas: 3
  # A cluster forms only when every founder has started.
  podManagementPolicy: Parallel
  # Where it is honoured, a pod that fails soon after it is ready halts the update.
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: tenure}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tenure}
    spec:
      automountServiceAccountToken: false
      # A service named tenure would put TENURE_* variables in the environment.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: tenure}
      containers:
        - name: tenure
          image: localhost/tenure:dev # replace with the image that you pushed
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          args:
            - serve
            - --data=/data/node
            - --node=$(POD)
            - --listen=0.0.0.0:7420
            - --advertise=$(POD).tenure-peers:7420
            - --peer-listen=0.0.0.0:7421
            - --cluster=tenure-0=tenure-0.tenure-peers:7421,tenure-1=tenure-1.tenure-peers:7421,tenure-2=tenure-2.tenure-peers:7421
            - --tls-cert=/secret/node.crt
            - --tls-key=/secret/node.key
            - --tls-ca=/secret/ca.crt
            - --admin-key-file=/secret/admin.key
          ports:
            - {name: client, containerPort: 7420}
            - {name: peer, containerPort: 7421}
          readinessProbe:
            httpGet: {path: /readyz, port: client, scheme: HTTPS}
            # A new pod has a new address, and its peers may be told the old one
            # for 30 s. Until then, stopping another pod could cost the majority.
            # A rolling update and a drain both wait for readiness. minReadySeconds
            # would not do: a drain ignores it, as do many releases under Parallel.
            initialDelaySeconds: 45
            periodSeconds: 2
          startupProbe:
            httpGet: {path: /healthz, port: client, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: client, scheme: HTTPS}
            timeoutSeconds: 5
          # No CPU limit: a throttled leader loses its leadership.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /secret, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: tenure, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
