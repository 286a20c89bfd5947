terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0, < 7.0"
    }
    random = {
      source  = "hashicorp/random"
      version = ">= 3.6, < 4.0"
    }
  }
}

provider "aws" {
  region = var.region
}

locals {
  instance_classes = {
    small  = "db.t4g.small"
    medium = "db.t4g.medium"
    large  = "db.m6g.large"
  }

  # The suffix keeps a new order from colliding with an older one of the same name, or with its last snapshot.
  identifier = "${var.name}-${random_id.suffix.hex}"
}

resource "random_id" "suffix" {
  byte_length = 3
}

# Letters and digits only, so that it needs no escaping in a connection address.
resource "random_password" "owner" {
  length  = 32
  special = false
}

resource "aws_db_instance" "this" {
  identifier     = local.identifier
  engine         = "postgres"
  engine_version = "17"

  instance_class    = local.instance_classes[var.size]
  allocated_storage = var.storage_gb
  storage_type      = "gp3"
  apply_immediately = true

  db_name  = "main"
  username = "analyst"
  password = random_password.owner.result

  storage_encrypted   = true
  publicly_accessible = false

  # Daily backups go when the server does, so the final snapshot is the only way back from a deletion.
  # It is always named, so that keep_final_snapshot can be turned on later.
  backup_retention_period   = 7
  skip_final_snapshot       = !var.keep_final_snapshot
  final_snapshot_identifier = "${local.identifier}-final"
  copy_tags_to_snapshot     = true

  tags = {
    Name      = var.name
    ManagedBy = "Formwork"
  }
}
