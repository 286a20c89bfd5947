variable "grants" {
  type = list(object({ name = string }))
  default = []
  validation {
    condition = alltrue([for resource in var.grants : resource.name != "root"])
    error_message = "The grants breaks rule 1."
  }
  validation {
    condition = alltrue([for i, data in var.grants : data.name != "admin"])
    error_message = "The grants breaks rule 2."
  }
  validation {
    condition = length(var.grants) < 3
    error_message = "Too many: %{for module in var.grants}${module.name};%{endfor}"
  }
}

variable "limit" {
  type = number
  default = 5
}

variable "offset" {
  type = number
  default = 0
  validation {
    condition = var.offset >= -var.limit
    error_message = "The offset breaks rule 1."
  }
  validation {
    condition = var.offset <= 10-var.limit
    error_message = "The offset breaks rule 2."
  }
}

variable "nested" {
  type = object({ my-var = object({ size = number }) })
  default = { my-var = { size = 1 } }
  validation {
    condition = var.nested.my-var.size > 0
    error_message = "The nested breaks rule 1."
  }
  validation {
    condition = var.nested["my-var"].size < 9
    error_message = "The nested breaks rule 2."
  }
}


output "values" {
  value = {
    grants = var.grants
    limit = var.limit
    offset = var.offset
    nested = var.nested
  }
}
