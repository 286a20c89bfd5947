terraform {
  required_version = ">= 1.6"

  required_providers {
    random = {
      source  = "hashicorp/random"
      version = ">= 3.6, < 4.0"
    }
    tls = {
      source  = "hashicorp/tls"
      version = ">= 4.0, < 5.0"
    }
  }
}

locals {
  # Clients match only the alternative names, so the main name is repeated among them.
  dns_names = distinct(concat([var.common_name], var.alternative_names))

  validity_hours = var.validity_days * 24
}

resource "random_id" "reference" {
  prefix      = "cert-"
  byte_length = 4
}

resource "tls_private_key" "this" {
  algorithm   = var.key_algorithm
  ecdsa_curve = "P256"
  rsa_bits    = 3072
}

resource "tls_self_signed_cert" "this" {
  private_key_pem = tls_private_key.this.private_key_pem
  dns_names       = local.dns_names

  validity_period_hours = local.validity_hours
  early_renewal_hours   = local.validity_hours / 3

  allowed_uses = concat(
    ["digital_signature", "server_auth"],
    var.key_algorithm == "RSA" ? ["key_encipherment"] : [],
    var.allow_client_auth ? ["client_auth"] : [],
  )

  subject {
    common_name = var.common_name
  }
}
