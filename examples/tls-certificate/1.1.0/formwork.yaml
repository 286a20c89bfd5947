title: Internal TLS certificate
summary: A self-signed certificate and private key that turn on HTTPS for an internal service.
icon: shield-check
category: Security
next_steps: |
  1. Save the certificate as `service.crt` and the private key as `service.key`.
  2. Point your service's HTTPS settings at both files.
  3. Give `service.crt` to anyone who connects, so that their software can trust it.

  It expires at {{ expires_at }}. If you need help, quote `{{ reference }}`.
variables:
  common_name:
    label: Host name
  organization:
    label: Company or team
  alternative_names:
    label: Other host names
  ip_addresses:
    label: IP addresses
  validity_days:
    label: Days until it expires
  key_algorithm:
    label: Key type
    options:
      - {value: ECDSA, label: ECDSA (recommended)}
      - {value: RSA, label: RSA (for older software)}
  allow_client_auth:
    label: Also use it to sign in to other services
outputs:
  certificate_pem: {label: Certificate, order: 1}
  private_key_pem: {label: Private key, order: 2}
  expires_at: {label: Expires, order: 3}
  valid_for: {label: Valid for, order: 4}
  reference: {label: Reference, order: 5}
