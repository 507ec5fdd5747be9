# A web server whose port 80 is published on the host.
#
#   hearth apply -f examples/web-server.yaml
#   hearth wait vm/web --for=condition=Ready --timeout=2m
#   curl http://127.0.0.1:8080/
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: starter
  egress: none # it answers, and calls nobody
  restartPolicy: Always
  ports:
    - guest: 80
      host: 8080
      address: 127.0.0.1 # 0.0.0.0 serves other machines too
  # Runs once, at the first boot.
  userData: |
    #!/bin/sh
    mkdir -p /srv/www
    echo "<h1>Hello from $(hostname)</h1>" >/srv/www/index.html
  # Runs at every boot, after the user data.
  entrypoint:
    command: [httpd, -f, -v, -p, "80", -h, /srv/www]
