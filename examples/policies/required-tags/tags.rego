package tags

# Change this to your own tags.
required := {"Name", "Owner"}

# What is only deleted, or left as it is, is not checked.
changed contains resource if {
	some resource in input.plan.resource_changes
	resource.mode == "managed"
	startswith(resource.type, "aws_")
	some action in resource.change.actions
	action in {"create", "update"}
}

takes_tags(change) if "tags" in object.keys(change.after)

takes_tags(change) if change.after_unknown.tags

# `tags_all` adds the provider's default tags.
has_tag(change, name) if {
	some attribute in {"tags", "tags_all"}
	value := change.after[attribute][name]
	not value in {"", null}
}

# The tag is set, to a value that is known only afterwards.
has_tag(change, name) if change.after_unknown.tags[name]

deny contains message if {
	some resource in changed
	takes_tags(resource.change)
	missing := {name | some name in required; not has_tag(resource.change, name)}
	count(missing) > 0
	message := sprintf("%s needs these tags: %s.", [resource.address, concat(", ", missing)])
}
