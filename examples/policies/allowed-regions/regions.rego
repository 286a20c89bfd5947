package regions

# Change this to your own regions.
allowed := {"eu-central-1", "eu-west-1"}

choices := concat(", ", allowed)

# What is only deleted, or left as it is, is not checked.
changed contains resource if {
	some resource in input.plan.resource_changes
	resource.mode == "managed"
	startswith(resource.type, "aws_")
	some action in resource.change.actions
	action in {"create", "update"}
}

# From version 6 of the AWS provider, every regional resource names its region.
deny contains message if {
	some resource in changed
	region := resource.change.after.region
	is_string(region)
	not region in allowed
	message := sprintf("%s would be in %s. Choose one of these regions: %s.", [resource.address, region, choices])
}

deny contains message if {
	some resource in changed
	resource.change.after_unknown.region == true
	message := sprintf("The region of %s is not known until it is created, so it cannot be checked.", [resource.address])
}

# With an older provider the rules above would find nothing to check.
deny contains message if {
	some resource in changed
	resource.type in {"aws_db_instance", "aws_ebs_volume", "aws_instance", "aws_rds_cluster", "aws_vpc"}
	not "region" in object.keys(resource.change.after)
	not resource.change.after_unknown.region
	message := sprintf("%s does not name its region. Its module needs version 6 of the AWS provider.", [resource.address])
}
