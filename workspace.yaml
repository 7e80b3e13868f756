# For a Dagster deployment of your own. Set KPIWATCH_CONFIG to the absolute path of kpiwatch.yaml.
# `kpiwatch ui` needs none of this.
load_from:
  - python_module:
      module_name: assets.definitions
      attribute: from_environment
      location_name: kpiwatch
