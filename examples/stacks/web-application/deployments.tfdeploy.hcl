deployment "trial" {
  inputs = { name = "guest-book-trial" }
}

deployment "production" {
  inputs           = { name = "guest-book", keep_backups = true }
  deployment_group = deployment_group.production
}

# The first plan of a component always waits, so nothing is created unasked.
deployment_auto_approve "only_updates" {
  check {
    condition = context.plan.changes.add == 0 && context.plan.changes.remove == 0
    reason    = "The plan adds or removes something."
  }
}

deployment_group "production" {
  auto_approve_checks = [deployment_auto_approve.only_updates]
}
