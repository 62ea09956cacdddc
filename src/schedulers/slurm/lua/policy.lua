-- Passes migtune's advice on to a job or applies it, at submission and for a renewal. It calls no server.
-- `policy.rs` puts the other files of this folder, and the names in capitals, before this.

local OPT_OUT = "To keep a whole GPU, add --comment=migtune=off"
local NO_TIME_LIMIT = 4294967295

--- Returns the sizes that have this role in an entry, smallest first. Only a slice has a route.
---@param entry table
---@param role string
---@return table[]
local function sizes(entry, role)
  local found = {}
  for roles, number, expected_s, bound_s in entry.sizes:gmatch("(%S+) (%d+) (%d+) (%d+);") do
    if roles:find(role, 1, true) then
      local route = ROUTES[tonumber(number)]
      table.insert(found, { route = route, expected_s = tonumber(expected_s), bound_s = tonumber(bound_s), roles = roles })
    end
  end
  return found
end

---@param kind string
---@param entry table
---@return boolean
local function is_whole_gpu_of(kind, entry)
  if kind == "" or entry.kinds[kind] then
    return true
  end
  return entry.word ~= nil and not kind:find("%dg%.%d") and ("_" .. kind .. "_"):find("%W" .. entry.word .. "%W") ~= nil
end

--- Returns the job's request if that is for one GPU in all, and otherwise nil.
---@param job table
---@return table|nil
local function single_request(job)
  local requests = JOB.gpu_requests(job)
  if #requests == 1 and JOB.is_one_in_all(job, requests[1]) then
    return requests[1]
  end
  return nil
end

---@param job table
---@return boolean
local function is_left_alone(job)
  return os.time() > EXPIRES_AT or JOB.has_wish(job, "off")
end

--- Returns the slices on which the job would be on time, smallest first. `target_s` is nil if it has no target of its own.
---@param entry table
---@param target_s number|nil
---@return table[]
local function slices_on_time(entry, target_s)
  if not target_s then
    return sizes(entry, "enough")
  end
  local found = {}
  for _, slice in ipairs(sizes(entry, "open")) do
    if slice.bound_s > 0 and slice.bound_s <= target_s then
      table.insert(found, slice)
    end
  end
  return found
end

--- Returns why the job's request may not be changed for it, or nil if it may.
--- A policy that only advises gives no reason, and the result is then "".
---@param job table
---@param request table
---@param entry table
---@return string|nil
local function why_only_advised(job, request, entry)
  if entry.mode == "opt-in" and not JOB.has_wish(job, "apply") then
    return (entry.why or "") .. ". It can opt in with --comment=migtune=apply"
  end
  if entry.mode == "advise" then
    return entry.why or ""
  end
  if PAUSED_ACCOUNTS[(job.account or job.default_account or ""):lower()] then
    return "the operator has paused the policy for its account"
  end
  return JOB.why_fixed(job, request)
end

local draw = os.time() % 2147483646 + 1

--- Park and Miller's generator, so that the site's own math.random is left alone.
---@return boolean
local function is_drawn_for_trial()
  draw = draw * 48271 % 2147483647
  return draw % TRIAL_ONE_IN == 0
end

--- What the job asked for, in the words of `scontrol update`, so that a renewal can give it back.
---@param job table
---@param request table
---@param route table
---@return string
local function first_request(job, request, route)
  local words = {}
  local function add(key, is_changed, value)
    if is_changed and value then
      table.insert(words, key .. "=" .. value:gsub("[%s|;]", "_"))
    end
  end
  add((request.field:gsub("tres_per_", "TresPer")), true, job[request.field])
  add("Partition", route.partition, JOB.partitions_of(job))
  add("QOS", route.qos, job.qos or job.default_qos)
  add("Features", route.features, job.features or "")
  return table.concat(words, ";")
end

--- Returns the fields that send the job to a slice, and the words that record this in its AdminComment.
---@param job table
---@param request table
---@param slice table
---@return table
local function move_to(job, request, slice)
  local items, route = {}, slice.route
  for item in job[request.field]:gmatch("[^,]+") do
    table.insert(items, item == request.item and request.prefix .. ":" .. route.gres .. ":1" or item)
  end
  local sent = string.format("%d:%s:%s", os.time(), route.gres, route.partition or "")
  local is_trial = slice.roles == "trial"
  return {
    field = request.field,
    tres = table.concat(items, ","),
    partition = route.partition,
    qos = route.qos,
    features = route.features and (job.features and job.features .. "&" or "") .. route.features,
    mark = "migtune=" .. (is_trial and "trial" or "apply") .. route.mark,
    record = "migtune-was=" .. first_request(job, request, route) .. " migtune-sent=" .. sent,
    is_only_at_submission = is_trial or route.qos ~= nil,
    expected_s = slice.expected_s,
    bound_s = slice.bound_s,
  }
end

---@param job table
---@param words string
local function add_admin_comment(job, words)
  job.admin_comment = (job.admin_comment and job.admin_comment .. " " or "") .. words
end

---@param job table
---@param request table
---@param slice table
---@param partitions table|nil
local function rewrite(job, request, slice, partitions)
  local move, minutes = move_to(job, request, slice), OBSTACLES.time_limit_on(job, slice.route, partitions)
  if minutes and minutes < NO_TIME_LIMIT then
    job.time_limit = minutes
  end
  add_admin_comment(job, move.mark .. " " .. move.record)
  job[move.field] = move.tres
  for _, field in ipairs({ "partition", "qos", "features" }) do
    if move[field] then
      job[field] = move[field]
    end
  end
end

--- Returns the first of `slices` that the job can take, with nil. If it can take none, returns the first with its obstacle.
---@param job table
---@param slices table[]
---@param partitions table|nil
---@return table
---@return string|nil
local function first_open(job, slices, partitions)
  for _, slice in ipairs(slices) do
    if not OBSTACLES.first(job, slice, partitions) then
      return slice, nil
    end
  end
  return slices[1], OBSTACLES.first(job, slices[1], partitions)
end

---@param entry table
---@param slice table
---@param target_s number|nil
---@return string
local function what_fits(entry, slice, target_s)
  if not target_s then
    return entry.message
  end
  return string.format("this job should take about %s on a %s slice, and at worst %s, within its target of %s",
    DURATION.show(slice.expected_s), slice.route.profile, DURATION.show(slice.bound_s), DURATION.show(target_s))
end

---@param entry table
---@param target_s number
---@return string
local function no_slice_is_on_time(entry, target_s)
  local whole = sizes(entry, "whole")[1]
  if whole.bound_s == 0 then
    return "this job's length does not follow from its speed, so its target cannot be checked. It keeps its whole GPU"
  end
  return string.format("no open slice is sure to meet this job's target of %s. It keeps its whole GPU, and should take about %s",
    DURATION.show(target_s), DURATION.show(whole.expected_s))
end

--- Sends the job to its workload's trial if it is drawn for one. Returns what its submitter is told, or nil if it is not.
---@param job table
---@param request table
---@param entry table
---@param partitions table|nil
---@return string|nil
local function try_smaller_slice(job, request, entry, partitions)
  local trial = sizes(entry, "trial")[1]
  if not trial or job.array_inx or why_only_advised(job, request, entry) or OBSTACLES.first(job, trial, partitions) then
    return nil
  end
  if not is_drawn_for_trial() then
    return nil
  end
  rewrite(job, request, trial, partitions)
  return "this run is a trial of a smaller slice, and may be slower. It now asks for gpu:" .. trial.route.gres .. ". " .. OPT_OUT
end

--- Sends the job to the first of `slices` that it can take, if it may. Returns what its submitter is told.
---@param job table
---@param request table
---@param entry table
---@param slices table[]
---@param target_s number|nil
---@param partitions table|nil
---@return string
local function advise_or_rewrite(job, request, entry, slices, target_s, partitions)
  local slice, obstacle = first_open(job, slices, partitions)
  local fits = what_fits(entry, slice, target_s)
  if obstacle then
    return fits .. ". It keeps its whole GPU, because " .. obstacle
  end
  local why = why_only_advised(job, request, entry)
  if not why and job.array_inx and MOVES_PENDING_JOBS then
    return fits .. ". Its tasks keep their request, and those that wait are moved as slices come free. " .. OPT_OUT
  end
  if not why and job.array_inx then
    why = "an array's tasks could queue for a few slices while whole GPUs are free"
  end
  if why then
    local because = why == "" and "" or ". It is only advised, because " .. why
    return fits .. because .. ". To use the slice, ask for " .. slice.route.flags
  end
  rewrite(job, request, slice, partitions)
  return fits .. ". It now asks for gpu:" .. slice.route.gres .. ". " .. OPT_OUT
end

--- Advises or rewrites a job that asks for GPUs. Returns what its submitter is told, or nil if there is nothing to say.
---@param job table
---@param target_s number|nil
---@param partitions table|nil
---@return string|nil
local function answer(job, target_s, partitions)
  local workload, request = JOB.workload_of(job) or "", single_request(job)
  local entry = ENTRIES[workload]
  if request and not entry and LEFT_OUT[workload] and not request.kind:find("%dg%.%d") then
    return "this job keeps its request, because " .. LEFT_OUT[workload]
  end
  if entry and not request and (target_s or #sizes(entry, "usual") > 0) then
    return "this job keeps its request, because it may need more than one GPU or node, and migtune moves only jobs of one"
  end
  if not (entry and request and is_whole_gpu_of(request.kind, entry)) then
    return target_s and "this job keeps its request, because no slice is known to suit it" or nil
  end
  if target_s then
    local slices = slices_on_time(entry, target_s)
    if #slices == 0 then
      return no_slice_is_on_time(entry, target_s)
    end
    return advise_or_rewrite(job, request, entry, slices, target_s, partitions)
  end
  local tried, usual = try_smaller_slice(job, request, entry, partitions), sizes(entry, "usual")
  if tried then
    return tried
  end
  if #usual == 0 then
    return LEFT_OUT[workload] and "this job keeps its request, because " .. LEFT_OUT[workload]
  end
  return advise_or_rewrite(job, request, entry, usual, nil, partitions)
end

--- Returns the job's own target in seconds, or nil if it has none, and whether it gave one that cannot be read.
---@param job table
---@return number|nil
---@return boolean
local function own_target(job)
  local text = JOB.target_text(job)
  local target_s = text and DURATION.read(text)
  return target_s, text ~= nil and target_s == nil
end

--- For job_submit.lua.
---@param job table
---@param partitions table|nil
local function submit(job, partitions)
  if #JOB.gpu_requests(job) == 0 or is_left_alone(job) then
    return
  end
  local target_s, is_unreadable = own_target(job)
  if is_unreadable then
    slurm.log_user("migtune: this job's target cannot be read, so it keeps its request. Write one such as 2h, 90min or 1:30:00")
    return
  end
  if target_s then
    -- Accounting keeps no environment, and by default no comment.
    add_admin_comment(job, string.format("migtune-target=%d", target_s))
  end
  local message = answer(job, target_s, partitions)
  if message then
    slurm.log_user("migtune: %s", message)
  end
end

--- For a renewal: every move that a pending job may be given, smallest slice first. `job` has its first request.
---@param job table
---@return table[]
local function moves_for(job)
  local request, entry = single_request(job), ENTRIES[JOB.workload_of(job) or ""]
  if is_left_alone(job) or not (entry and request and is_whole_gpu_of(request.kind, entry)) then
    return {}
  end
  local target_s, is_unreadable = own_target(job)
  if is_unreadable or why_only_advised(job, request, entry) then
    return {}
  end
  local slices, moves = slices_on_time(entry, target_s), {}
  if not target_s then
    table.insert(slices, sizes(entry, "trial")[1])
  end
  for _, slice in ipairs(slices) do
    if not OBSTACLES.first(job, slice, nil) then
      table.insert(moves, move_to(job, request, slice))
    end
  end
  return moves
end

--- For a renewal: how long a job takes on the GPU type that it asks for, or nil if that is not known.
---@param job table
---@return table|nil
local function length_of(job)
  local request, entry = single_request(job), ENTRIES[JOB.workload_of(job) or ""]
  if not (entry and request) then
    return nil
  end
  for _, size in ipairs(sizes(entry, "")) do
    local is_asked_for = is_whole_gpu_of(request.kind, entry)
    if size.route then
      is_asked_for = size.route.gres:lower() == request.kind
    end
    if is_asked_for and size.bound_s > 0 then
      return { expected_s = size.expected_s, bound_s = size.bound_s }
    end
  end
  return nil
end

return { submit = submit, workload_of = JOB.workload_of, moves_for = moves_for, length_of = length_of }
