variable "keys" {
  type = map(string)
  default = {}
  sensitive = true
  validation {
    condition = alltrue([for v in values(var.keys) : length(v) > 3])
    error_message = "Keys are long."
  }
}

variable "pin" {
  type = number
  default = 1234
  sensitive = true
  validation {
    condition = var.pin > 999
    error_message = "${var.pin} is short."
  }
}

variable "flag" {
  type = bool
  default = true
  sensitive = true
}

variable "tokens" {
  type = list(object({ id = string, scopes = optional(set(string), ["read"]) }))
  default = []
  sensitive = true
}

variable "blob" {
  type = any
  default = null
  sensitive = true
}

variable "user" {
  type = string
  default = "app"
  validation {
    condition = !contains(keys(var.keys), var.user)
    error_message = "${var.user} is also a key."
  }
}


output "values" {
  sensitive = true
  value = {
    keys = var.keys
    pin = var.pin
    flag = var.flag
    tokens = var.tokens
    blob = var.blob
    user = var.user
  }
}
