// What a custom objective hands back.
#pragma once
