"""CloudFormation's types, each as another way to write a native one."""
