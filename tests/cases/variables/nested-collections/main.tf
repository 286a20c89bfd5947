variable "grid" {
  type = list(list(number))
  default = [[1], []]
}

variable "pools" {
  type = list(object({ size = optional(number, 2), spot = optional(bool, false) }))
  default = []
}

variable "teams" {
  type = map(map(set(string)))
  default = null
}

variable "steps" {
  type = set(tuple([string, list(bool), object({})]))
  default = []
}

variable "extras" {
  type = map(object({ data = any, more = optional(any, [1]) }))
  default = {}
}


output "values" {
  value = {
    grid = var.grid
    pools = var.pools
    teams = var.teams
    steps = var.steps
    extras = var.extras
  }
}
