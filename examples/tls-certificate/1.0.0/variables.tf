variable "common_name" {
  description = "The name people or programs use to reach your service, such as reports.example.internal."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$", var.common_name))
    error_message = "Enter a host name in lowercase, such as reports.example.internal, without https:// or spaces."
  }

  validation {
    condition     = length(var.common_name) <= 64
    error_message = "The host name can be at most 64 characters long."
  }
}

variable "alternative_names" {
  description = "Any other host names for the same service. A name such as *.example.internal covers every name directly under example.internal."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition = alltrue([
      for name in var.alternative_names :
      can(regex("^([*][.])?[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$", name))
    ])
    error_message = "Each entry must be a host name in lowercase, such as www.example.internal or *.example.internal."
  }

  validation {
    condition     = length(var.alternative_names) <= 20
    error_message = "Enter at most 20 other host names."
  }
}

variable "validity_days" {
  description = "How many days the certificate lasts before it has to be renewed."
  type        = number
  default     = 90
  nullable    = false

  validation {
    condition     = var.validity_days >= 1 && var.validity_days <= 825
    error_message = "Choose between 1 and 825 days."
  }

  validation {
    condition     = floor(var.validity_days) == var.validity_days
    error_message = "Enter a whole number of days."
  }
}

variable "key_algorithm" {
  description = "Keep ECDSA unless your software asks for RSA. Changing this later gives you a new private key."
  type        = string
  default     = "ECDSA"
  nullable    = false

  validation {
    condition     = contains(["ECDSA", "RSA"], var.key_algorithm)
    error_message = "Choose ECDSA or RSA."
  }
}

variable "allow_client_auth" {
  description = "Turn this on if your service also uses the certificate to sign in to other services (mutual TLS)."
  type        = bool
  default     = false
  nullable    = false
}
