variable "database_name" {
  description = "A short name that nobody else on the server uses, such as sales_forecast. You cannot change it later."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9_]*$", var.database_name))
    error_message = "Start with a lowercase letter, then use only lowercase letters, digits and underscores."
  }

  validation {
    condition     = length(var.database_name) >= 3 && length(var.database_name) <= 40
    error_message = "The name must be 3 to 40 characters long."
  }

  validation {
    condition     = !can(regex("^(postgres|template0|template1|pg_.*)$", var.database_name))
    error_message = "PostgreSQL keeps postgres, template0, template1 and names that start with pg_ for itself. Choose another name."
  }
}

variable "connection_limit" {
  description = "How many connections can be open at once. Each notebook, dashboard or script uses at least one."
  type        = number
  default     = 20
  nullable    = false

  validation {
    condition     = var.connection_limit >= 1 && var.connection_limit <= 100
    error_message = "Choose between 1 and 100 connections."
  }

  validation {
    condition     = floor(var.connection_limit) == var.connection_limit
    error_message = "Enter a whole number of connections."
  }
}

variable "query_timeout_minutes" {
  description = "A query that runs longer than this is stopped, so that a mistake does not slow the server for everyone."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = var.query_timeout_minutes >= 1 && var.query_timeout_minutes <= 240
    error_message = "Choose between 1 and 240 minutes."
  }

  validation {
    condition     = floor(var.query_timeout_minutes) == var.query_timeout_minutes
    error_message = "Enter a whole number of minutes."
  }
}

variable "server_host" {
  description = "The host name or IPv4 address of the shared PostgreSQL server. Your admin sets this on the project."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]*$", var.server_host))
    error_message = "Enter a host name such as db.example.internal, without a port."
  }
}

variable "server_port" {
  description = "The port of the shared PostgreSQL server. Your admin sets this on the project."
  type        = number
  default     = 5432
  nullable    = false

  validation {
    condition     = var.server_port >= 1 && var.server_port <= 65535
    error_message = "Enter a port between 1 and 65535."
  }

  validation {
    condition     = floor(var.server_port) == var.server_port
    error_message = "Enter the port as a whole number."
  }
}
