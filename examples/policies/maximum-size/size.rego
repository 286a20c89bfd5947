package size

# Change these to your own limits.
most_gigabytes := 100

allowed_sizes := ["nano", "micro", "small", "medium"]

# The attribute that holds each, by resource type.
storage := {"aws_db_instance": "allocated_storage", "aws_ebs_volume": "size"}

machine := {"aws_db_instance": "instance_class", "aws_instance": "instance_type"}

# What is only deleted, or left as it is, is not checked.
changed contains resource if {
	some resource in input.plan.resource_changes
	resource.mode == "managed"
	some action in resource.change.actions
	action in {"create", "update"}
}

deny contains message if {
	some resource in changed
	gigabytes := resource.change.after[storage[resource.type]]
	gigabytes > most_gigabytes
	message := sprintf("%s would have %v GB of storage. Choose %v GB or less.", [resource.address, gigabytes, most_gigabytes])
}

deny contains message if {
	some resource in changed
	class := resource.change.after[machine[resource.type]]
	size := regex.replace(class, `^.*\.`, "")
	not size in allowed_sizes
	message := sprintf("%s would be %s. Choose one of these sizes: %s.", [resource.address, size, concat(", ", allowed_sizes)])
}

deny contains message if {
	some resource in changed
	some attributes in [storage, machine]
	resource.change.after_unknown[attributes[resource.type]] == true
	message := sprintf("The size of %s is not known until it is created, so it cannot be checked.", [resource.address])
}
