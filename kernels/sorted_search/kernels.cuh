// The search for splits among sorted rows.
#pragma once
