variable "rules" {
  type = list(object({
    proxy = optional(string)
    scheme = string
    mode = optional(string)
  }))
  default = []
  validation {
    condition = alltrue([for rule in var.rules : rule.proxy == null || contains(["http", "https"], rule.scheme)])
    error_message = "The rules breaks rule 1."
  }
  validation {
    condition = alltrue([for rule in var.rules : rule.mode == null ? true : contains(["on", "off"], rule.mode)])
    error_message = "The rules breaks rule 2."
  }
}

variable "strict" {
  type = bool
  default = false
}

variable "tier" {
  type = string
  default = "a"
  validation {
    condition = var.strict && var.tier == "a" || !var.strict
    error_message = "The tier breaks rule 1."
  }
}

variable "size" {
  type = number
  default = 0
  validation {
    condition = var.size >= 5 && var.size <= 9 || var.size == 0
    error_message = "The size breaks rule 1."
  }
}

variable "zone" {
  type = string
  default = "x"
  validation {
    condition = contains(["x", "y"], var.zone) == false || var.zone == "x"
    error_message = "The zone breaks rule 1."
  }
}

variable "pairs" {
  type = map(string)
  default = {}
  validation {
    condition = alltrue([for key, value in var.pairs : contains([key, "any"], value)])
    error_message = "The pairs breaks rule 1."
  }
}

variable "disk" {
  type = object({ size = optional(number, 8), kind = optional(string, "ssd") })
  default = {}
  validation {
    condition = contains(["ssd", "hdd"], var.disk.kind)
    error_message = "The disk breaks rule 1."
  }
}


output "values" {
  value = {
    rules = var.rules
    strict = var.strict
    tier = var.tier
    size = var.size
    zone = var.zone
    pairs = var.pairs
    disk = var.disk
  }
}
