output "certificate_pem" {
  description = "Install this on your service and give it to anyone who connects. It is not secret."
  value       = tls_self_signed_cert.this.cert_pem
}

output "private_key_pem" {
  description = "Install this on your service only. Anyone who has it can pose as your service."
  value       = tls_private_key.this.private_key_pem
  sensitive   = true
}

output "expires_at" {
  description = "When the certificate stops working."
  value       = formatdate("YYYY-MM-DD'T'hh:mm:ssZ", tls_self_signed_cert.this.validity_end_time)
}

output "reference" {
  description = "Quote this when you ask for help. It stays the same when the certificate is renewed."
  value       = random_id.reference.hex
}
