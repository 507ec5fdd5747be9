# Sells up to four workers of this size to the installation that was invited as "acme".
apiVersion: hearth.internal/v1alpha1
kind: Offer
metadata:
  name: medium
spec:
  cpus: 2
  memory: 2Gi
  disk: 20Gi
  pricePerHour: 0.04
  count: 4
  egress: internet # a buyer on a private address needs all
  namespaces: [buyer-acme]
