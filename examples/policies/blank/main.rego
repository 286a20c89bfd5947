package main

# Each message is a violation. The requester reads it, so say what to do instead.
deny contains message if {
	some resource in input.plan.resource_changes
	"create" in resource.change.actions
	resource.type == "aws_iam_user"
	message := sprintf("%s would create a user. Ask for a role instead.", [resource.address])
}
