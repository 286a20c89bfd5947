variable "a" {
  type = string
  nullable = !true
  validation {
    condition = length(var.a) > 0
    error_message = "The a breaks rule 1."
  }
}

variable "b" {
  type = string
  default = "x"
  nullable = (false)
  validation {
    condition = length(var.b) > 0
    error_message = "The b breaks rule 1."
  }
}

variable "c" {
  type = object({x=optional(string,"d"),y=list(string)})
  default = {y=[]}
  nullable = false
  validation {
    condition = var.c.x != null
    error_message = "The c breaks rule 1."
  }
}


output "values" {
  value = {
    a = var.a
    b = var.b
    c = var.c
  }
}
