identities:
  charm:
    access: admin
    cert:
      pem: {{json (printf "%s" .Certificates.Store.PebbleCert)}}
