{# Groups of columns that several public views have. docs/sql.md calls them SIZE and CLASS. #}
{% set SIZE %}
CAST(cpu_request_millis AS FLOAT8) / 1000 AS cpu_request_cores,
CAST(cpu_limit_millis AS FLOAT8) / 1000 AS cpu_limit_cores,
memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests
{%- endset %}
{# Autopilot's nodes are stored as virtual because nobody pays for their capacity, but they are real machines. #}
{% set CLASS %}
class.pool, class.instance_type, class.capacity_type, class.is_virtual AND class.is_autopilot IS NULL AS virtual
{%- endset %}
{% set ALLOCATABLE %}
CAST(class.cpu_allocatable_millis AS FLOAT8) / 1000 AS cpu_allocatable_cores,
class.memory_allocatable_bytes, class.gpu_allocatable
{%- endset %}
