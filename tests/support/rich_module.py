"""A module with every kind of question, for tests of the generated form."""

_INPUTS = """
variable "tier" {
  type        = string
  description = "How much it can do. See [the guide](https://example.com/tiers)."
  validation {
    condition     = contains(["basic", "standard", "premium"], var.tier)
    error_message = "Choose a tier."
  }
}
variable "replicas" {
  type    = number
  default = 2
  validation {
    condition     = var.replicas >= 1 && var.replicas <= 9
    error_message = "Run one to nine replicas."
  }
}
variable "owner" {
  type        = string
  description = "Who answers for it, as `name@team`."
  validation {
    condition     = length(var.owner) >= 3
    error_message = "${var.owner} is too short."
  }
}
variable "most_replicas" {
  type    = number
  default = 4
  validation {
    condition     = var.most_replicas >= var.replicas
    error_message = "The most cannot be below the replicas."
  }
}
variable "public" {
  type    = bool
  default = false
}
variable "domain" {
  type    = string
  default = null
}
variable "quota" {
  type        = number
  description = "Storage in gigabytes."
  default     = null
}
variable "rules" {
  type = list(object({
    port     = number
    protocol = optional(string, "tcp")
    sources  = optional(list(string))
    limit    = optional(object({ rate = number, burst = optional(object({ size = optional(number, 5) })) }))
  }))
  default = []
  validation {
    condition     = alltrue([for rule in var.rules : contains(["tcp", "udp"], rule.protocol)])
    error_message = "Each protocol is tcp or udp."
  }
}
variable "pools" {
  type    = list(object({ size = optional(number, 2) }))
  default = []
}
variable "tls" {
  type    = object({ strict = optional(bool, true) })
  default = null
}
variable "window" {
  type    = tuple([string, number])
  default = ["sunday", 3]
}
variable "peers" {
  type    = list(string)
  default = null
}
variable "days" {
  type    = set(string)
  default = ["mon"]
  validation {
    condition     = length(setsubtract(var.days, ["mon", "wed", "fri"])) == 0
    error_message = "Choose from the days on offer."
  }
}
variable "tags" {
  type    = map(string)
  default = { team = "data" }
}
variable "script" {
  type    = string
  default = ""
}
variable "extra" {
  default    = null
  deprecated = "Use tags."
}
variable "password" {
  type      = string
  sensitive = true
  default   = null
}
variable "logins" {
  type      = list(object({ user = string, key = string }))
  sensitive = true
  default   = []
}
"""
_NAMES = [line.split('"')[1] for line in _INPUTS.splitlines() if line.startswith("variable")]
_ECHO = ", ".join(f"{name} = var.{name}" for name in _NAMES)
RICH = f'{_INPUTS}output "values" {{\n  sensitive = true\n  value = {{ {_ECHO} }}\n}}\n'
REQUIRED = {"tier": "basic", "owner": "kim"}
DOMAIN_IF_PUBLIC = {"domain": {"shown_if": {"variable": "public", "equals": True}}}
