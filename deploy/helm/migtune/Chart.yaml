apiVersion: v2
name: migtune
description: Finds the smallest NVIDIA MIG profile that meets each job's time target
type: application
version: 0.4.0
appVersion: 0.4.0
