-- Finds why Slurm would refuse a job on a slice, never start it there, or end it at its time limit.
-- `policy.rs` puts BLOCKING_LIMITS, JOB and DURATION before this.

local given = JOB.given

---@param job table
---@param name string|nil
---@return boolean
local function is_submitted_to(job, name)
  return name ~= nil and ("," .. (JOB.partitions_of(job) or name) .. ","):find("," .. name .. ",", 1, true) ~= nil
end

---@param names table
---@param name string|nil
---@return boolean
local function admits(names, name)
  name = (name or ""):lower()
  return (next(names.allowed) == nil or names.allowed[name] == true) and not names.denied[name]
end

--- Slurm checks only the request that it ends up with. So a first request that Slurm might have refused is not replaced,
--- since a renewal could later give it back with root's rights. `partitions` has those that the job's owner may use.
---@param job table
---@param route table
---@param partitions table|nil
---@return boolean
local function has_unchecked_request(job, route, partitions)
  for name in (partitions and JOB.partitions_of(job) or ""):gmatch("[^,]+") do
    local own = partitions and partitions[name]
    if not own or (given(job.time_limit) or 0) > own.max_time then
      return true
    end
  end
  return route.qos ~= nil and job.qos ~= nil and job.qos ~= job.default_qos and job.qos ~= route.qos
end

--- Whether the job's QOS, that of the slice's partition, or its association has a limit that could block it there.
---@param job table
---@param route table
---@param partitions table|nil
---@return boolean
local function is_forbidden(job, route, partitions)
  local account, partition = job.account or job.default_account or "", partitions and partitions[route.partition or ""]
  local holders = {
    "qos " .. (route.qos or job.qos or job.default_qos or "normal"),
    "qos " .. (partition and partition.qos or ""),
    "association " .. account .. " ",
    "association " .. account .. " " .. job.user_name,
  }
  for _, holder in ipairs(holders) do
    if BLOCKING_LIMITS[(holder .. " " .. route.gres):lower()] or BLOCKING_LIMITS[holder:lower() .. " *"] then
      return true
    end
  end
  return false
end

--- The move was judged from one partition, and the new one must take the job's account and QOS.
---@param job table
---@param route table
---@param partitions table|nil
---@return string|nil
local function why_kept_out(job, route, partitions)
  if route.partition and job.partition == route.partition then
    return nil
  end
  if route.from and not is_submitted_to(job, route.from) and not is_submitted_to(job, route.partition) then
    return "it is not submitted to the partition " .. route.from .. ", as its workload's jobs were"
  end
  if has_unchecked_request(job, route, partitions) then
    return "it asks for a partition, a QOS or a time there that migtune may not replace"
  end
  if not route.qos and not admits(route.qos_names, job.qos or job.default_qos) then
    return "the slice's partition does not take its QOS"
  end
  -- Only newer releases say which QOS the job's owner has.
  if route.qos and job.assoc_qos and not ("," .. job.assoc_qos .. ","):find("," .. route.qos .. ",", 1, true) then
    return "its owner lacks the QOS that the slice's partition needs"
  end
  local is_hidden = route.partition and partitions and not partitions[route.partition]
  if is_hidden or route.is_for_groups or not admits(route.accounts, job.account or job.default_account) then
    return "the slice's partition is not open to it"
  end
  return nil
end

---@param job table
---@param route table
---@return boolean
local function has_its_features(job, route)
  for feature in (job.features or ""):gmatch("[^&,]+") do
    if not route.has[feature:lower()] then
      return false
    end
  end
  return true
end

---@param text string|nil
---@return number
local function per_gpu(text)
  return tonumber((text or ""):match("(%d+)$")) or 0
end

---@param job table
---@param route table
---@return boolean
local function fits_the_node(job, route)
  local of_tasks = (given(job.cpus_per_task) or 1) * (given(job.num_tasks) or given(job.ntasks_per_node) or 1)
  local cpus = math.max(of_tasks, given(job.min_cpus) or 1, given(job.pn_min_cpus) or 1, per_gpu(job.cpus_per_tres))
  local mib = math.max(job.min_mem_per_node or 0, cpus * (job.min_mem_per_cpu or 0), per_gpu(job.mem_per_tres))
  cpus = math.max(cpus, route.mib_per_cpu and mib / route.mib_per_cpu or 0)
  return cpus <= (route.cpus or cpus) and mib <= (route.mib or mib)
end

--- The time limit, in minutes, that a job is to have on a slice, or nil if that is not known. One that gave none gets the
--- default of the slice's partition, but no more than it would have had, so that its first request can be given back.
---@param job table
---@param route table
---@param partitions table|nil
---@return number|nil
local function time_limit_on(job, route, partitions)
  local minutes = given(job.time_limit)
  if minutes or not partitions then
    return minutes
  end
  for name in ((route.partition or "") .. "," .. (JOB.partitions_of(job) or "")):gmatch("[^,]+") do
    local partition = partitions[name]
    if partition then
      local default = given(partition.default_time) or partition.max_time
      minutes = math.min(minutes or default, default)
    end
  end
  return minutes
end

---@param job table
---@param slice table
---@param partitions table|nil
---@return string|nil
local function why_out_of_time(job, slice, partitions)
  local minutes, most = time_limit_on(job, slice.route, partitions), slice.route.minutes
  local partition = partitions and partitions[slice.route.partition or ""]
  if partition then
    most = math.min(most or partition.max_time, partition.max_time)
  end
  if minutes and most and minutes > most then
    return "the slice's partition allows only " .. DURATION.show(60 * most)
  end
  -- Backfill may shorten a job's limit to its --time-min.
  local least = given(job.time_min) ~= 0 and given(job.time_min) or minutes
  if least and 60 * least < slice.bound_s then
    local limit, bound = DURATION.show(60 * least), DURATION.show(slice.bound_s)
    return "it could take " .. bound .. " there, and its time limit would be " .. limit
  end
  return nil
end

--- Returns the words that follow "because", or nil if nothing is known against the slice.
---@param job table
---@param slice table
---@param partitions table|nil
---@return string|nil
local function first_obstacle(job, slice, partitions)
  local route = slice.route
  if route.doubt then
    return route.doubt
  end
  if JOB.chooses_its_nodes(job) then
    return "it names or excludes nodes, has a reservation, or wants a whole node"
  end
  if JOB.has_deadline(job) then
    return "it has a deadline, which it could miss while it waits for a slice"
  end
  if JOB.needs_more_of_its_node(job) then
    return "it asks for a disk, another GRES or a layout of CPUs that the slice's nodes may lack"
  end
  if is_forbidden(job, route, partitions) then
    return "a limit of its QOS or its association could block it on such a slice"
  end
  if not has_its_features(job, route) then
    return "the slice's nodes may not meet its constraint"
  end
  if not fits_the_node(job, route) then
    return "it asks for more CPUs or memory than a job can have with that slice"
  end
  return why_kept_out(job, route, partitions) or why_out_of_time(job, slice, partitions)
end

return { first = first_obstacle, time_limit_on = time_limit_on }
