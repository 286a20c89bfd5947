required_providers {
  aws    = { source = "hashicorp/aws", version = "~> 6.0" }
  random = { source = "hashicorp/random", version = "~> 3.6" }
}

variable "name" {
  type        = string
  description = "Starts the name of everything that is created."
  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{2,29}$", var.name))
    error_message = "Use 3 to 30 small letters, digits and hyphens, starting with a letter."
  }
}

variable "region" {
  type        = string
  description = "Where it runs and keeps its data."
  default     = "eu-west-1"
}

variable "greeting" {
  type        = string
  description = "The heading of the page."
  default     = "Guest book"
}

variable "keep_backups" {
  type        = bool
  description = "Lets an admin restore the messages to any moment in the last 35 days."
  default     = false
}

provider "aws" "this" {
  config {
    region = var.region
    default_tags {
      tags = { application = var.name }
    }
  }
}

provider "random" "this" {}

component "database" {
  source    = "./database"
  inputs    = { name = var.name, keep_backups = var.keep_backups }
  providers = { aws = provider.aws.this, random = provider.random.this }
}

component "application" {
  source    = "./application"
  inputs    = { table_name = component.database.table_name, table_arn = component.database.table_arn }
  providers = { aws = provider.aws.this }
}

component "website" {
  source = "./website"
  inputs = {
    name     = component.database.table_name
    greeting = var.greeting
    api      = component.application.url
  }
  providers = { aws = provider.aws.this }
}

output "address" {
  type        = string
  description = "Where visitors find it."
  value       = component.website.url
}
