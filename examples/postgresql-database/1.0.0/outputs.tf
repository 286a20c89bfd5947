output "host" {
  description = "The server to connect to."
  value       = var.server_host
}

output "port" {
  description = "The port to connect to."
  value       = var.server_port
}

output "database" {
  description = "The name of your database."
  value       = postgresql_database.this.name
}

output "username" {
  description = "The user to log in as."
  value       = postgresql_role.owner.name
}

output "password" {
  description = "The password for that user."
  value       = random_password.owner.result
  sensitive   = true
}

output "connection_uri" {
  description = "Everything needed to log in, as one line. It contains the password."
  value = format(
    "postgresql://%s:%s@%s:%d/%s",
    postgresql_role.owner.name,
    random_password.owner.result,
    var.server_host,
    var.server_port,
    postgresql_database.this.name,
  )
  sensitive = true
}
