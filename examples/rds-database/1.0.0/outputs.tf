output "host" {
  description = "The server to connect to."
  value       = aws_db_instance.this.address
}

output "port" {
  description = "The port to connect to."
  value       = aws_db_instance.this.port
}

output "database" {
  description = "The name of your database."
  value       = aws_db_instance.this.db_name
}

output "username" {
  description = "The user to log in as."
  value       = aws_db_instance.this.username
}

output "password" {
  description = "The password for that user."
  value       = random_password.owner.result
  sensitive   = true
}

output "connection_uri" {
  description = "Everything needed to log in, as one line. It contains the password."
  value = format(
    "postgresql://%s:%s@%s:%d/%s?sslmode=require",
    aws_db_instance.this.username,
    random_password.owner.result,
    aws_db_instance.this.address,
    aws_db_instance.this.port,
    aws_db_instance.this.db_name,
  )
  sensitive = true
}

output "identifier" {
  description = "The server's name in AWS. Quote this when you ask for help."
  value       = aws_db_instance.this.identifier
}
