variable "name" {
  description = "A short name for the server, such as sales-forecast. You cannot change it later."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9]*(-[a-z0-9]+)*$", var.name))
    error_message = "Start with a lowercase letter, then use lowercase letters and digits, with single hyphens between words."
  }

  validation {
    condition     = length(var.name) >= 3 && length(var.name) <= 40
    error_message = "The name must be 3 to 40 characters long."
  }
}

variable "region" {
  description = "Where your data is kept. Choose the place where the tools that will use it run. You cannot change it later."
  type        = string
  default     = "us-east-1"
  nullable    = false

  validation {
    condition     = contains(["us-east-1", "us-west-2", "eu-west-1", "eu-central-1"], var.region)
    error_message = "Choose us-east-1, us-west-2, eu-west-1 or eu-central-1."
  }
}

variable "size" {
  description = "Larger sizes handle heavier queries and cost more. Changing the size later takes the database offline for some minutes."
  type        = string
  default     = "small"
  nullable    = false

  validation {
    condition     = contains(["small", "medium", "large"], var.size)
    error_message = "Choose small, medium or large."
  }
}

variable "storage_gb" {
  description = "Room for your data, in gigabytes. You can raise it later, by at least 10% each time, but never lower it."
  type        = number
  default     = 20
  nullable    = false

  validation {
    condition     = var.storage_gb >= 20 && var.storage_gb <= 500
    error_message = "Choose between 20 and 500 GB."
  }

  validation {
    condition     = floor(var.storage_gb) == var.storage_gb
    error_message = "Enter a whole number of gigabytes."
  }
}

variable "keep_final_snapshot" {
  description = "An admin can restore your data from this copy, which costs money until they remove it. Without it, deleting the database loses your data for good."
  type        = bool
  default     = true
  nullable    = false
}
