// Public: all that a loop needs. Include it as <hangfuzz/hangfuzz.hpp>.
#pragma once

#include "hangfuzz/loop/blocks/data.hpp"
#include "hangfuzz/loop/blocks/ddp.hpp"
#include "hangfuzz/loop/blocks/evaluation.hpp"
#include "hangfuzz/loop/blocks/grad_scaler.hpp"
#include "hangfuzz/loop/blocks/join.hpp"
#include "hangfuzz/loop/blocks/layers.hpp"
#include "hangfuzz/loop/blocks/model.hpp"
#include "hangfuzz/loop/blocks/optimizer.hpp"
#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/trace/errors.hpp"
